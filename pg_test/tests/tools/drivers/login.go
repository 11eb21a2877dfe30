// Logs in with the driver that the first argument names. The PG* variables say where and as whom.
package main

import (
	"context"
	"log"
	"os"

	"github.com/jackc/pgx/v4"
	"github.com/lib/pq"
)

func withPgx() error {
	connection, err := pgx.Connect(context.Background(), "")
	if err != nil {
		return err
	}
	return connection.Close(context.Background())
}

func withPq() error {
	connection, err := pq.Open("")
	if err != nil {
		return err
	}
	return connection.Close()
}

func main() {
	drivers := map[string]func() error{"pgx": withPgx, "lib/pq": withPq}
	if err := drivers[os.Args[1]](); err != nil {
		log.Fatal(err)
	}
}
