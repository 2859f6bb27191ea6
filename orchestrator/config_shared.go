package orchestrator

import (
	"crypto/sha256"
	"encoding/hex"
	"reflect"
	"slices"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// ownKeys may differ between the masters of a cluster. Any other key that differs would change a job after a failover.
var ownKeys = []string{
	"data_dir", "listen", "advertise", "name", "cluster_key", "cluster_listen",
	"http", "http_cert", "http_key", "http_url", "http_proxies", "min_free_bytes", "accept_loss",
}

// shared returns a hash of the value of each key that should be the same on all masters.
func (c Config) shared() map[string]string {
	c.Peers = make([]string, c.cluster().Size()) // Each master may leave itself out, or know the others by other names.
	c.BatchAsync = BatchAsync{Threshold: c.BatchAsync.Threshold}
	c.TrustedGrains = slices.Sorted(slices.Values(c.TrustedGrains))
	plan, _ := batch.Spec{}.Plan(nil, c.Tuning, 1) // It has the defaults.
	c.PingTimeout = plan.PingTimeout
	c.Timeout = plan.Timeout
	c.GatherJobTimeout = plan.GatherJobTimeout
	hashes := map[string]string{}
	for field, value := range settings(reflect.ValueOf(c)) {
		if slices.Contains(ownKeys, field) {
			continue
		}
		var text []byte // An empty list is as good as none.
		if isList := value.Kind() == reflect.Slice || value.Kind() == reflect.Map; !isList || value.Len() > 0 {
			text = wire.Encode(value.Interface())
		}
		sum := sha256.Sum256(text)
		hashes[field] = hex.EncodeToString(sum[:6])
	}
	return hashes
}

// settings returns the fields of a config by their keys.
func settings(config reflect.Value) map[string]reflect.Value {
	fields := map[string]reflect.Value{}
	for _, field := range reflect.VisibleFields(config.Type()) {
		if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); key != "" && key != "-" {
			fields[key] = config.FieldByIndex(field.Index)
		}
	}
	return fields
}
