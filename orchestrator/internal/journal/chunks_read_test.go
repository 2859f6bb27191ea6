package journal

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
)

func FuzzAStoredMessageIsReadAsTheServerWroteIt(f *testing.F) {
	f.Add(`return.,"data":"QQ==`, []byte("a chunk"))
	f.Add("return.empty", []byte{})
	f.Fuzz(func(t *testing.T, subject string, data []byte) {
		_, _ = decodeStored(data) // It must not panic.
		stored := server.StoredMsg{Subject: subject, Header: []byte("NATS/1.0\r\nA: b\r\n\r\n"), Data: data}
		reply, _ := json.Marshal(server.JSApiMsgGetResponse{Message: &stored})
		m, err := decodeStored(reply)
		if err != nil || !bytes.Equal(m.Data, data) || m.Header.Get("A") != "b" {
			t.Errorf("%s is read as %v: %v", reply, m, err)
		}
	})
}
