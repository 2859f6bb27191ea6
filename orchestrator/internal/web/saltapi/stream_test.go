package saltapi

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestAFailedStreamNeverPassesForAReply(t *testing.T) {
	for _, c := range []struct {
		written, status int
		aborted         bool
	}{
		{written: 10, status: http.StatusInternalServerError},
		{written: 2 * streamBuffer, status: http.StatusOK, aborted: true},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			var x exchange
			stub := x.postpone(func(w io.Writer) error {
				_, _ = io.WriteString(w, strings.Repeat("1", c.written))
				return errors.New("the job is gone")
			})
			if x.send(w, http.StatusOK, reply{Return: []any{stub}}) != nil {
				w.WriteHeader(http.StatusInternalServerError)
			}
		}))
		response, err := server.Client().Get(server.URL)
		if err != nil {
			t.Fatal(err)
		}
		_, err = io.ReadAll(response.Body)
		if response.StatusCode != c.status || (err != nil) != c.aborted {
			t.Errorf("after %d bytes: status %d, and %v", c.written, response.StatusCode, err)
		}
		_ = response.Body.Close()
		server.Close()
	}
}
