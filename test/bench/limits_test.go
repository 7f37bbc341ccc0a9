package bench

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/kourier/kourier/test/rig"
)

// BenchmarkLimits measures what each kind of rate limit costs a request that passes it.
func BenchmarkLimits(b *testing.B) {
	for _, limit := range [][2]string{{"rate-limit", "1000000/s"}, {"rate-limit", "1000000/m"}, {"rate-limit-per-client", "1000000/s"}} {
		b.Run(limit[0]+"-"+limit[1][len(limit[1])-1:], func(b *testing.B) {
			in := cluster.Install(b, rig.Options{Binary: *binary, Layout: layout()})
			in.Revision("app")
			limited := in.Route("limited", in.To("app"))
			limited.Annotations["kourier.knative.dev/"+limit[0]] = limit[1]
			in.Serve(in.Route("free", in.To("app")), limited)
			compareHosts(b, in, in.Host("free"), in.Host("limited"))
		})
	}
}

// BenchmarkRememberedClients overfills the counts of every period, with the longest addresses, and reports what the gateway's heap keeps.
func BenchmarkRememberedClients(b *testing.B) {
	in := cluster.Install(b, rig.Options{Binary: *binary, Layout: layout(), Settings: map[string]string{"trusted-hops-count": "1", "enable-service-access-logging": "false"}})
	in.Revision("app")
	periods := []string{"s", "m", "h"}
	for _, period := range periods {
		limited := in.Route(period, in.To("app"))
		limited.Annotations["kourier.knative.dev/rate-limit-per-client"] = "1/" + period
		in.Serve(limited)
	}
	before := allocatedMiB(in.Gateway)
	atOnce(b, 0, 3*60_000, func(i int) error {
		client := rig.Headers{"X-Forwarded-For": fmt.Sprintf("2001:1db8:%x:%x::1", 0x1000+i>>12, 0x1000+i&0xfff)}
		return in.Gateway.Try(rig.Request{Host: in.Host(periods[i%3]), Headers: client}).Is(http.StatusOK)
	})
	b.ReportMetric(allocatedMiB(in.Gateway)-before, "MiB")
}
