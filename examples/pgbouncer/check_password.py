#!/usr/bin/python3 -IS
"""Checks the password of a client of PgBouncer by logging in to PostgreSQL with it.

PAM runs this with the role's name in PAM_USER, and the password on standard input. Each argument is a
connection string, and they are tried in turn. The exit status is 0 only if a server has asked for the
password and accepted it. docs/poolers.md says how to install it.

It calls libpq itself. So the name and the password are never parsed, and the password reaches no
command line, environment or file.
"""

import ctypes
import os
import signal
import sys

# PgBouncer checks one password at a time, so all its logins wait meanwhile.
SECONDS_TO_CONNECT = 3
SECONDS_IN_ALL = 10

CONNECTION_OK = 0

libpq = ctypes.CDLL("libpq.so.5")
libpq.PQconnectdbParams.restype = ctypes.c_void_p
libpq.PQerrorMessage.restype = ctypes.c_char_p


def connect(target: bytes, role: bytes, password: bytes) -> ctypes.c_void_p:
    # Only the first dbname is read as a connection string. It overrides what stands before it.
    parameters = [
        (b"connect_timeout", b"%d" % SECONDS_TO_CONNECT),
        (b"sslmode", b"require"),
        (b"application_name", b"PgBouncer's password check"),
        (b"dbname", target),
        (b"user", role),
        (b"password", password),
        (None, None),
    ]
    strings = ctypes.c_char_p * len(parameters)
    keywords = strings(*(keyword for keyword, _ in parameters))
    values = strings(*(value for _, value in parameters))
    return ctypes.c_void_p(libpq.PQconnectdbParams(keywords, values, True))


def reason_to_refuse(target: bytes, role: bytes, password: bytes) -> "str | None":
    connection = connect(target, role, password)
    try:
        if libpq.PQstatus(connection) != CONNECTION_OK:
            return os.fsdecode(libpq.PQerrorMessage(connection)).strip()
        if not libpq.PQconnectionUsedPassword(connection):
            return "the server has let this role in without asking for a password"
        # A session without a command would look like a health check, and its role would not be asked.
        libpq.PQexec(connection, b"SELECT")
        return None
    finally:
        libpq.PQfinish(connection)


def main() -> int:
    signal.alarm(SECONDS_IN_ALL)
    role = os.environb.get(b"PAM_USER", b"")
    password = sys.stdin.buffer.read().removesuffix(b"\0")
    # libpq would put its defaults in place of an empty value, and stop reading at a zero byte.
    if not role or not password or b"\0" in password:
        print("a role and a password are needed", file=sys.stderr)
        return 1
    for target in sys.argv[1:]:
        reason = reason_to_refuse(os.fsencode(target), role, password)
        if reason is None:
            return 0
        print(reason, file=sys.stderr)
    return 1


if __name__ == "__main__":
    sys.exit(main())
