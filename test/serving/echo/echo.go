// Package echo is what the tests and their application say to each other.
package echo

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/netip"
	"os"
)

const (
	// OrderHeader carries an Order, as JSON.
	OrderHeader = "Test-Order"
	// ArrivalsVariable names the file in which the application lists the ID of each request that arrives.
	// All of a test's pods share it, so the counts cover retries to other pods and outlive a crash.
	ArrivalsVariable = "ARRIVALS_FILE"
)

// Echo is the application's usual answer: the request as it arrived. Its fields are named as rig.Echo's are.
type Echo struct {
	Revision                  string
	Pod                       netip.Addr
	Host, Path, Method, Proto string
	Header                    http.Header
	BodyBytes                 int64
}

// Order asks the application to count a request, or to do something other than echo it.
type Order struct {
	// ID is the name under which arrivals are counted.
	ID string
	// Status, unless it is zero, is sent with Header and Body in place of the Echo.
	Status int
	Header http.Header
	Body   string
	// Reset ends the connection with an RST once the request is read.
	Reset bool
	// Times limits Status and Reset to so many arrivals of the ID. Zero means all.
	Times int
}

// Headers returns the request headers that carry the order.
func (o Order) Headers() map[string]string {
	encoded, _ := json.Marshal(o) // Every field can be encoded.
	return map[string]string{OrderHeader: string(encoded)}
}

// RecordArrival adds an ID to a file of arrivals.
func RecordArrival(path, id string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteString(id + "\n")
	return err
}

// Arrivals counts an ID in a file of arrivals.
func Arrivals(path, id string) (int, error) {
	content, err := os.ReadFile(path)
	count := 0
	for line := range bytes.Lines(content) {
		if string(line) == id+"\n" {
			count++
		}
	}
	return count, err
}
