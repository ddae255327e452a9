const page = `<h1>${__dirname}</h1><button onclick="this.textContent = 'Added'">Add</button>`;

require("http")
  .createServer((_, response) => response.writeHead(200, { "content-type": "text/html" }).end(page))
  .listen(process.env.SHOP_PORT, "127.0.0.1");
