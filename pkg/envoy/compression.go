package envoy

import (
	"net/http"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	gzipv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/compression/gzip/compressor/v3"
	compressorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/compressor/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kourier/kourier/internal/wire"
)

const (
	compressionFilterName = "compression"
	// leastCompressedBytes is about one packet, below which nothing is gained.
	leastCompressedBytes = 1024
)

// compressedTypes replace Envoy's own list, which has gRPC-Web in it. Every certificate's filter chain has a copy.
var compressedTypes = []string{
	"text/html", "text/plain", "text/css", "text/csv", "text/javascript", "text/xml",
	"application/javascript", "application/json", "application/xml", "image/svg+xml",
}

// WithCompression compresses text of 1 KiB or more with gzip, for clients that accept it. Event streams and gRPC are left alone.
func WithCompression() VirtualHostOption {
	return withFilter(compressionFilterName, &compressorv3.CompressorPerRoute{Override: &compressorv3.CompressorPerRoute_Overrides{
		Overrides: &compressorv3.CompressorOverrides{ResponseDirectionConfig: &compressorv3.ResponseDirectionOverrides{}},
	}})
}

// compressionFilter compresses nothing unless the host asks. With scoped tables, it uses what only Envoy 1.40 has.
func compressionFilter(scoped bool) *hcmv3.HttpFilter {
	common := &compressorv3.Compressor_CommonDirectionConfig{
		Enabled:          &corev3.RuntimeFeatureFlag{DefaultValue: wrapperspb.Bool(false), RuntimeKey: compressionFilterName},
		MinContentLength: wrapperspb.UInt32(leastCompressedBytes),
	}
	if scoped {
		common.ContentTypeMatcher = wire.AnyOfInAnyCase(compressedTypes)
	} else {
		common.ContentType = compressedTypes //nolint:staticcheck // Envoy 1.36 and 1.37 have no other field for it.
	}
	return wire.HTTPFilter(compressionFilterName, &compressorv3.Compressor{
		CompressorLibrary: wire.Extension("gzip", &gzipv3.Gzip{}),
		ResponseDirectionConfig: &compressorv3.Compressor_ResponseDirectionConfig{
			CommonConfig: common,
			// A range counts the bytes of the uncompressed body.
			UncompressibleResponseCodes: []uint32{http.StatusPartialContent},
			WeakenEtagOnCompress:        scoped,
		},
	})
}
