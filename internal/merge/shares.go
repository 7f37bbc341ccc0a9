package merge

import (
	"slices"

	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/pkg/envoy"
)

// fairShare returns the most that one namespace may have of a group's limits, given what each asks for. Those that ask for little
// get it all, so a tenant that enlarges its old routes pushes out its own, and not a neighbour's.
func fairShare(asked map[string]envoy.Size) envoy.Size {
	var routes, bytes []int
	for _, size := range asked {
		routes, bytes = append(routes, size.Routes), append(bytes, size.Bytes)
	}
	return envoy.Size{Routes: level(routes, limits.Routes), Bytes: level(bytes, limits.Bytes)}
}

// level returns the highest cap on each demand with which all stay within a limit.
func level(demands []int, limit int) int {
	slices.Sort(demands)
	left := limit
	for i, demand := range demands {
		if share := left / (len(demands) - i); demand > share {
			return share
		}
		left -= demand
	}
	return limit
}

// limits are those of one group.
var limits = envoy.Size{Routes: route.MaxRoutes, Bytes: route.MaxBytes}

func within(size, most envoy.Size) bool {
	return size.Routes <= most.Routes && size.Bytes <= most.Bytes
}
