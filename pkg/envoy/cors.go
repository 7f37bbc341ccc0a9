package envoy

import (
	"strconv"
	"strings"
	"time"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	corsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/cors/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const corsFilterName = "cors"

// CORS says what pages from other origins may do. "*" allows any origin, method or header.
type CORS struct {
	Origins       []string
	Methods       []string
	Headers       []string
	ExposeHeaders []string
	Credentials   bool
	MaxAge        time.Duration
}

// WithCORS makes the gateway answer every preflight itself, and mark the responses that an origin may read.
func WithCORS(cors CORS) VirtualHostOption {
	return func(host *routev3.VirtualHost) {
		configureFilter(host, corsFilterName, &corsv3.CorsPolicy{
			AllowOriginStringMatch:       anyOfInAnyCase(cors.Origins),
			AllowMethods:                 strings.Join(cors.Methods, ","),
			AllowHeaders:                 strings.Join(cors.Headers, ","),
			ExposeHeaders:                strings.Join(cors.ExposeHeaders, ","),
			AllowCredentials:             wrapperspb.Bool(cors.Credentials),
			MaxAge:                       strconv.Itoa(int(cors.MaxAge.Seconds())),
			ForwardNotMatchingPreflights: wrapperspb.Bool(false),
		})
	}
}

func corsFilter() *hcmv3.HttpFilter { return httpFilter(corsFilterName, &corsv3.Cors{}) }
