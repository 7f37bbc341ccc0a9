package policy

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/annotation"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/envoy"
)

var (
	rateLimit       = Annotation{Name: "rate-limit", Help: "Requests that each gateway takes for each public host, such as 100/s, 20/m or 1000/h. The rest get 429."}
	clientRateLimit = Annotation{Name: "rate-limit-per-client", Help: "Requests that each gateway takes from each client, an IPv4 address or an IPv6 /64, for each public host, such as 10/s. The rest get 429."}
)

type rate struct {
	requests uint32
	period   time.Duration
}

func readRateLimit(r *reader) {
	var limit rate
	set := read(r, rateLimit, &limit, parseRate)
	r.RateCounter = set.from.ingress.String()
	switch {
	case limit.requests == 0:
	case limit.period == time.Second:
		r.applyToPublicHosts(envoy.WithRateLimit(limit.requests), limit.explain)
	default:
		r.applyToPublicHosts(envoy.WithLastingRateLimit(limit.countedBy(set.from.ingress, set.from.enforced)), limit.explain)
	}
}

// countedBy names an enforced limit's count by its size alone. An Ingress's name is the tenant's choice, and another would bring a new count.
func (r rate) countedBy(ingress types.NamespacedName, enforced bool) envoy.Limit {
	counter := ingress.String()
	if enforced { // Paths under limits of different sizes must not spend each other's.
		counter = fmt.Sprint("enforced ", r.requests)
	}
	return envoy.Limit{Counter: counter, Requests: r.requests, Period: r.period}
}

func (r rate) explain(req *Request) Effect {
	if req.Exempt {
		return Effect{}
	}
	return Effect{Summary: fmt.Sprintf("rate-limit: %d in %v for each gateway, then 429", r.requests, r.period)}
}

// clientLimitRules gives each guard that sets a limit a count of its own.
func (p *Policy) clientLimitRules() (rules []rule) {
	var all []envoy.Limit
	for _, g := range p.guards {
		if limit := g.clientLimit.value; limit.requests > 0 {
			summary := fmt.Sprintf("%s: %d in %v for each client and gateway, then 429", clientRateLimit.Name, limit.requests, limit.period)
			all, rules = append(all, limit.countedBy(g.Ingress, g.clientLimit.from.enforced)), append(rules, rule{nil, says(summary), []string{g.clientLimit.from.origin()}, true})
		}
	}
	if all != nil {
		rules = append(rules, rule{option: envoy.WithClientRateLimits(all...), publicOnly: true})
	}
	return rules
}

func parseRate(text string) (rate, error) {
	count, unit, _ := strings.Cut(strings.ToLower(text), "/")
	requests, err := typed.Count(count, 1, 1_000_000_000)
	period := map[string]time.Duration{
		"s": time.Second, "sec": time.Second, "second": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hour": time.Hour,
	}[strings.TrimSpace(unit)]
	if err != nil || period == 0 {
		return rate{}, errors.New("want a rate such as 100/s, 20/m or 1000/h")
	}
	return rate{requests, period}, nil
}

var maxRequestBody = Annotation{Name: annotation.BodyLimit, Help: "The largest request body, such as 10Mi. A larger one gets 413. Websockets are exempt."}

type bodyLimit int64

func readBodyLimit(r *reader) {
	var limit int64
	if read(r, maxRequestBody, &limit, parseBodySize); limit > 0 {
		r.apply(envoy.WithMaxRequestBody(limit), bodyLimit(limit).explain)
	}
}

func (l bodyLimit) explain(req *Request) Effect {
	effect := Effect{Summary: fmt.Sprintf("max-request-body: %d bytes, then 413", l)}
	// A number that is too large to parse comes back as the largest there is.
	if declared, _ := strconv.ParseInt(req.Headers["content-length"], 10, 64); declared > int64(l) {
		effect.Status, effect.Outcome = http.StatusRequestEntityTooLarge, "its Content-Length is over max-request-body"
	}
	return effect
}

// parseBodySize takes units in any case, since other proxies write 10m or 10mb. As there, 0 means no limit.
func parseBodySize(text string) (int64, error) {
	return typed.Bytes(strings.ReplaceAll(strings.ToUpper(text), "I", "i"), "0", "1Ti")
}

var timeout = Annotation{Name: "timeout", Help: "How long the whole response may take, retries included, in seconds or as a duration. Then the client gets 504. Websockets are exempt."}

func readTimeout(r *reader) {
	read(r, timeout, &r.Timeout, parseTimeout)
	if r.fields.Timeout != nil && !r.overrules("timeouts.request", timeout) {
		r.Timeout, r.borrowed = *r.fields.Timeout, nil
	}
	// Envoy would repeat a try that has timed out, which only a rule's own retry may ask for.
	if try := r.fields.TryTimeout; try > 0 && !r.timesEachTry && (r.Timeout == 0 || try < r.Timeout) {
		r.Timeout, r.borrowed = try, nil
	}
	if r.Timeout > 0 {
		r.apply(envoy.WithTimeout(r.Timeout), says(fmt.Sprintf("timeout: %v for all tries together, then 504", r.Timeout)))
	}
}

func parseTimeout(text string) (time.Duration, error) {
	timeout, err := typed.Duration(text, "s")
	if timeout > 0 && timeout < time.Millisecond { // Envoy would round it down to no limit.
		return 0, errors.New("want at least 1ms")
	}
	return timeout, err
}
