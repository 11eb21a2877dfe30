#!/bin/sh
# Takes a login's name and the connection string of PgBouncer's console. It fails, and names the clients, while any
# client of PgBouncer uses that login.
clients=$(psql -XAt -c 'SHOW CLIENTS' "$2") || exit
! printf '%s\n' "$clients" | grep -F "C|$1|"
