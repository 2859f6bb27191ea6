package bus

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestUnknownVersionIsRefusedByName(t *testing.T) {
	var order Order
	err := Decode([]byte(`{"v": 99, "kind": "dispatch", "jid": "1", "dispatch": "reshaped"}`), &order)
	if !errors.Is(err, ErrVersion) || !strings.Contains(err.Error(), "version 99") || order.JID != "1" {
		t.Errorf("got %+v, %v", order, err)
	}
	if err := Decode([]byte(`{"v": 1, "kind": "ping", "added": true}`), &order); err != nil {
		t.Errorf("a new field is refused: %v", err)
	}
}

func TestTame(t *testing.T) {
	deep := func(n int) string { return strings.Repeat("[", n) + strings.Repeat("]", n) }
	for value, want := range map[string]string{
		"":                     "null",
		`{"a": 1.10}`:          `{"a": 1.10}`,
		"\"\xff\"":             `"?"`,
		deep(64):               deep(64),
		`"\"` + deep(99) + `"`: `"\"` + deep(99) + `"`,
		deep(65):               `"malformed value`,
		`1, "forged": 2`:       `"malformed value`,
	} {
		if got := string(Tame([]byte(value))); !strings.HasPrefix(got, want) {
			t.Errorf("%.40q became %.40s", value, got)
		}
	}
}

func TestAddresses(t *testing.T) {
	got, err := Addresses([]string{"a, b:1", "::1", "[::1]:2"})
	if fmt.Sprint(got, err) != "[a:4555 b:1 [::1]:4555 [::1]:2] <nil>" {
		t.Errorf("got %v, %v", got, err)
	}
	for _, bad := range []string{"a:", ":1", "a:0", "a:99999", "nats://a:1", "a:b:c"} {
		if _, err := Addresses([]string{bad}); err == nil {
			t.Errorf("%q is taken", bad)
		}
	}
}
