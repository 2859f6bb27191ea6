package bus

import (
	"fmt"
	"strings"
	"testing"
)

func TestAddressesOfTunnels(t *testing.T) {
	for text, want := range map[string]string{
		"a, wss://b":           "[a:4555 wss://b/bus]",
		"WSS://b:8443/":        "[wss://b:8443/bus]",
		"ws://[::1]/brine/bus": "[ws://[::1]/brine/bus]",
		"https://b/bus":        "[]",
		"wss://":               "[]",
		"wss://me:secret@b":    "[]",
	} {
		if got, _ := DialAddresses([]string{text}); fmt.Sprint(got) != want {
			t.Errorf("%s gives %v, and not %s", text, got, want)
		}
	}
}

func FuzzProxysPasswordIsNeverShown(f *testing.F) {
	for _, seed := range []string{"", "/", "?", "#", "%", "%2F", "@", " ", "\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, odd string) {
		proxy, err := ParseProxy("http://me:hunter2" + odd + "@proxy:3128")
		if err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error is %v", err)
		}
		if err == nil && !strings.Contains(odd, "hunter2") && strings.Contains(proxy.Host, "hunter2") {
			t.Errorf("the host is %s", proxy.Host)
		}
	})
}
