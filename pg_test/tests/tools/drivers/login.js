// Logs in with the driver that the first argument names. The PG* variables say where and as whom.

const { PGHOST: host = "", PGPORT: port, PGUSER: user, PGPASSWORD: password } = process.env;
const ssl = host.startsWith("/") ? false : { rejectUnauthorized: false };
const options = { host, port: Number(port), user, password, database: "postgres", ssl };

async function logIn() {
  if (process.argv[2] === "node-postgres") {
    const client = new (require("pg").Client)(options);
    await client.connect();
    await client.end();
  } else {
    const { default: postgres } = await import(require.resolve("postgres"));
    const sql = postgres({ ...options, max: 1 });
    await sql`SELECT 1`;
    await sql.end();
  }
}

logIn().catch((error) => {
  console.error(error);
  process.exit(1);
});
