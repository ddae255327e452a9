module.exports = {
  reporter: "line",
  use: {
    baseURL: `http://127.0.0.1:${process.env.SHOP_PORT}`,
    launchOptions: { executablePath: process.env.CHROMIUM, args: ["--disable-background-networking"] },
  },
  webServer: { command: "node server.js", port: Number(process.env.SHOP_PORT), reuseExistingServer: false },
};
