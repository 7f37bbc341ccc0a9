package generator

import (
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/envoy"
)

func compressionPolicy(p *policies) {
	const gzip = "gzip"
	var encoding string
	parse := func(text string) (string, error) { return typed.Choice(text, gzip, none) }
	read(p, &encoding, parse, annotation{"compression", "", "gzip compresses text of 1 KiB or more for clients that accept it, but never event streams or gRPC."})
	if encoding == gzip {
		p.apply(envoy.WithCompression(), summary("compression: gzip for text of 1 KiB or more, if the client accepts it"))
	}
}
