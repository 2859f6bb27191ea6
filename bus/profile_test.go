package bus

import (
	"reflect"
	"testing"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
)

func sampleProfile() Profile {
	return Profile{
		Masters:           []string{"m1:4506", "[::1]:4506"},
		CA:                "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n",
		User:              "admin",
		Key:               "SUAKEY",
		ReconnectTries:    7,
		ReconnectInterval: batch.Duration(1500 * time.Millisecond),
	}
}

func TestProfileIsWrittenAsYAML(t *testing.T) {
	const want = `# Keep this secret.
masters:
  - "m1:4506"
  - "[::1]:4506"
user: admin
key: SUAKEY
ca: |
  -----BEGIN CERTIFICATE-----
  AAAA
  -----END CERTIFICATE-----
subscriber_reconnect_tries: 7
subscriber_reconnect_interval: 1.5s
`
	if got := string(sampleProfile().YAML("Keep this secret.")); got != want {
		t.Errorf("got:\n%s", got)
	}
}

func TestProfileReadsBackEqual(t *testing.T) {
	profiles := []Profile{{}, sampleProfile()}
	for _, user := range []string{"007", "1.10", "true", "None", "null", "Null", "a.b-c_d"} {
		profile := sampleProfile()
		profile.User = user
		profile.OwnEvents = true
		profiles = append(profiles, profile)
	}
	for _, want := range profiles {
		for _, comment := range []string{"", "Two\nlines."} {
			var got Profile
			text := want.YAML(comment)
			if err := document.Decode("profile", text, &got); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%s\nread back as %+v, %v", text, got, err)
			}
		}
	}
}
