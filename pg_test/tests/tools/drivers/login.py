"""Logs in with the driver that the first argument names. The PG* variables say where and as whom."""

import asyncio
import os
import ssl
import sys

HOST = os.environ["PGHOST"]
PORT = int(os.environ["PGPORT"])


def with_psycopg():
    import psycopg

    psycopg.connect().execute("SELECT 1").connection.close()


def with_psycopg2():
    import psycopg2

    psycopg2.connect("").close()


def with_asyncpg():
    import asyncpg

    async def run():
        await (await asyncpg.connect()).close()

    asyncio.run(run())


def with_pg8000():
    import pg8000.native

    if HOST.startswith("/"):
        place = {"unix_sock": f"{HOST}/.s.PGSQL.{PORT}", "ssl_context": False}
    else:
        tls = ssl.create_default_context()
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
        place = {"host": HOST, "port": PORT, "ssl_context": tls}
    user, password = os.environ["PGUSER"], os.environ["PGPASSWORD"]
    pg8000.native.Connection(
        user, password=password, database="postgres", **place
    ).close()


globals()[f"with_{sys.argv[1]}"]()
