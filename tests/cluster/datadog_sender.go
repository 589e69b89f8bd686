// Usage: datadog_sender HOST:PORT NAMESPACE LINES_A_DATAGRAM
// Sends the metrics that test_statsd_datadog.py expects, with Datadog's Go client.
package main

import (
	"log"
	"os"
	"strconv"

	"github.com/DataDog/datadog-go/statsd"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	lines, err := strconv.Atoi(os.Args[3])
	check(err)
	client, err := statsd.NewBuffered(os.Args[1], lines)
	check(err)
	client.Namespace = os.Args[2] + "."
	// Later versions of the client add this tag by themselves. Debian 12 has version 2.1.
	if pod := os.Getenv("DD_ENTITY_ID"); pod != "" {
		client.Tags = []string{"dd.internal.entity_id:" + pod}
	}

	for _, tags := range [][]string{nil, {"room:cold"}} {
		for _, reading := range []float64{7, -5, 0, -2.5, -1} {
			check(client.Gauge("level", reading, tags, 1))
		}
	}
	tags := []string{"peer:db:5432", "canary"}
	check(client.Count("shard:8000", -3, tags, 1))
	check(client.TimeInMilliseconds("Shop::Cart", 12.5, tags, 1))
	// Version 2.1 has no call that packs values, but it writes a name as it is given.
	check(client.Distribution("size:1:2", 6, tags, 1))
	check(client.Histogram("size:-4", 8, tags, 1))
	check(client.Flush())
	check(client.Close())
}
