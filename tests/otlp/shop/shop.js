// A shop whose cart looks up its products one by one. It finds PostgreSQL through PGHOST and the
// like, and listens on the address in its first argument.

const { createServer } = require("node:http");
const { context } = require("@opentelemetry/api");
const { getRPCMetadata } = require("@opentelemetry/core");
const { Pool } = require("pg");

const pool = new Pool();

/** @param {string} id */
async function cart(id) {
  const items = await pool.query("SELECT product FROM cart_items WHERE cart = $1", [id]);
  const names = [];
  for (const { product } of items.rows) {
    const found = await pool.query("SELECT name FROM products WHERE id = $1", [product]);
    names.push(found.rows[0].name);
  }
  return names.join(", ");
}

/** @param {string} id */
async function addProduct(id) {
  await pool.query("INSERT INTO products VALUES ($1, $2)", [id, "secret"]);
  return "added";
}

const HANDLERS = new Map([
  ["carts", cart],
  ["products", addProduct],
]);

/**
 * @param {string} url
 * @returns {Promise<[number, string]>} the status and the body
 */
async function answer(url) {
  const [, collection, id] = url.split(/[/?]/);
  const handler = HANDLERS.get(collection);
  if (!handler) {
    return [404, "not found"];
  }
  // The instrumentation of a router, such as Express's, names the route in this way.
  Object.assign(getRPCMetadata(context.active()) ?? {}, { route: `/${collection}/:id` });
  try {
    return [200, await handler(id)];
  } catch {
    return [500, "failed"];
  }
}

async function main() {
  const [{ count }] = (await pool.query("SELECT count(*) FROM products")).rows;
  const server = createServer(async (request, response) => {
    const [status, body] = await answer(request.url ?? "");
    response.statusCode = status;
    response.end(body);
  });
  const [host, port] = (process.argv[2] ?? "127.0.0.1:3000").split(":");
  server.listen(Number(port), host, () => {
    const bound = /** @type {import("node:net").AddressInfo} */ (server.address());
    console.log(`serving ${count} products on ${host}:${bound.port}`);
  });
  process.once("SIGINT", () => server.close(() => pool.end()));
}

main();
