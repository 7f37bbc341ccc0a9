package generator

import (
	"errors"
	"strings"

	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/envoy"
)

func compressionPolicy(p *policies) {
	var compress bool
	parse := func(text string) (bool, error) {
		on, err := typed.Bool(text)
		if err != nil && !strings.EqualFold(text, "gzip") {
			return false, errors.New("want gzip or none")
		}
		return on || err != nil, nil
	}
	read(p, &compress, parse, annotation{"compression", "", "gzip compresses text of 1 KiB or more for clients that accept it, but never event streams or gRPC."})
	if compress {
		p.apply(envoy.WithCompression(), summary("compression: gzip for text of 1 KiB or more, if the client accepts it"))
	}
}
