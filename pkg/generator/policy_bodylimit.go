package generator

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/envoy"
)

func bodyLimitPolicy(p *policies) {
	var limit int64
	read(p, &limit, parseBodySize, annotation{policy.BodyLimitAnnotation, "", "The largest request body, such as 10Mi. A larger one gets 413. Websockets are exempt."})
	if limit == 0 {
		return
	}
	p.apply(envoy.WithMaxRequestBody(limit), func(headers map[string]string, _ *routev3.Route) policy.Effect {
		effect := policy.Effect{Summary: fmt.Sprintf("max-request-body: %d bytes, then 413", limit)}
		// A number that is too large to parse comes back as the largest there is.
		if declared, _ := strconv.ParseInt(headers["content-length"], 10, 64); declared > limit {
			effect.Status, effect.Outcome = http.StatusRequestEntityTooLarge, "its Content-Length is over max-request-body"
		}
		return effect
	})
}

// parseBodySize takes units in any case, since other proxies write 10m or 10mb. As there, 0 means no limit.
func parseBodySize(text string) (int64, error) {
	return typed.Bytes(strings.ReplaceAll(strings.ToUpper(text), "I", "i"), "0", "1Ti")
}
