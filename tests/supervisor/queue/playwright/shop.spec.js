const { expect, test } = require("@playwright/test");

test("this worktree's own shop answers", async ({ page }) => {
  await page.goto("/");
  await page.getByRole("button").click();
  await expect(page.getByRole("button")).toHaveText("Added");
  await expect(page.getByRole("heading")).toHaveText(__dirname);
});
