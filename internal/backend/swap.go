package backend

import clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"

// Former is a backend under the name that upstream Kourier gives it, namespace/service, where ours is another: for a
// DomainMapping's Service, and for the first of several ports. No route of ours names it. But after a swap, upstream's
// listeners drain with their old routes, so a gateway that comes from upstream is sent these clusters; see xds/swap.go.
type Former struct {
	name string
	of   Backend
}

// Former returns false if upstream's routes need nothing that is not served anyway.
func (r Resolved) Former() (Former, bool) {
	return Former{r.formerName, r.Backend}, r.formerName != "" && r.formerName != r.Name
}

// Cluster shares the backend's endpoints.
func (f Former) Cluster() *clusterv3.Cluster { return f.of.clusterNamed(f.name) }
