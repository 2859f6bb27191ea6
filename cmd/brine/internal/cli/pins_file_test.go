package cli

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/brine/brine/batch/target"
)

func describePins(path, content, idColumn string) string {
	pins, err := readPins(path, []byte(content), idColumn)
	if err != nil {
		return err.Error()
	}
	var lines []string
	for _, pin := range pins {
		lines = append(lines, pin.ID+": "+describePin(pin))
	}
	return strings.Join(lines, "\n")
}

func TestPinsAreReadAsPeopleSaveThem(t *testing.T) {
	const want = `db1: rack=7, site="Köln, Süd"` + "\n" + `web1: rack="007", unpin site`
	unicodeText, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().
		String("id\track\tsite\r\ndb1\t7\tKöln, Süd\r\nweb1\t007\t\r\n")
	for path, content := range map[string]string{
		"plain.csv":   "id,rack,site\ndb1,7,\"Köln, Süd\"\nweb1,007,\n",
		"excel.CSV":   "\ufeffHostname,rack,site,,\r\ndb1,7,\"Köln, Süd\",,\r\nweb1,007,,,\r\n,,,,\r\n",
		"german.csv":  "rack;host;site\r\n7;db1;Köln, Süd\r\n007;web1;",
		"hinted.csv":  "sep=;\r\nid;rack;site\r\ndb1;7;Köln, Süd\r\nweb1;007;\r\n",
		"mac.csv":     "id,rack,site\rdb1,7,\"Köln, Süd\"\rweb1,007,\r",
		"typed.csv":   "\nid, rack, site\ndb1 , 7\u00a0, \"Köln, Süd\"\n\nweb1, 007, \n",
		"unicode.txt": unicodeText,
		"map.yaml":    "web1: {rack: 007, site: null}\ndb1: {rack: 7, site: 'Köln, Süd'}\n",
		"list.json": `[{"name": "db1", "rack": 7, "site": "Köln, Süd"},
			{"name": "web1", "rack": "007", "site": null}]`,
	} {
		if got := describePins(path, content, ""); got != want {
			t.Errorf("%s gives\n%s", path, got)
		}
	}
}

func TestFaultsOfPinsNameTheirCause(t *testing.T) {
	for _, c := range []struct{ path, content, want string }{
		{"a.csv", "id,site\ndb1,K\xf6ln\n", "line 2 is neither UTF-8 nor UTF-16 text"},
		{"a.xlsx", "PK\x03\x04\x00", "is a workbook"},
		{"a.csv", "id,rack\n", "names no minion"},
		{"a.csv", "server,rack\ndb1,1\n", "--id-column"},
		{"a.csv", "id,rack\ndb1,1\ndb1,2\n", "a.csv:3: db1 is also at a.csv:2"},
		{"a.csv", "id,rack,rack\ndb1,1,2\n", `two columns are named "rack"`},
		{"a.csv", "id,site\ndb1,Köln, Süd\n", "a.csv:2: column 3 has no heading"},
		{"a.csv", "id,rack,site\ndb1,7", `the row ends before the column "site"`},
		{"a.csv", "id,rack\n,7\n", `a.csv:2: "" is not a valid id`},
		{"a.csv", "id,size\ndb1,19\"\n", "line 2"},
		{"a.csv", "Our servers,\n\nid,rack\ndb1,7\n", "remove the rows above the heading"},
		{"a.csv", "id,role\ndb1,#N/A\n", `a.csv:2: "role" has #N/A`},
		{"a.yaml", "db1: web\n", "a.yaml: db1: this is not a map of grains"},
		{"a", "id,rack\ndb1,7\n", "have its name end in .csv"},
	} {
		if got := describePins(c.path, c.content, ""); !strings.Contains(got, c.want) {
			t.Errorf("%q gives %s, want %s", c.content, got, c.want)
		}
	}
}

func FuzzPins(f *testing.F) {
	f.Add("id;rack\ndb1;7\n")
	f.Add("db1: {rack: 7}")
	f.Fuzz(func(t *testing.T, content string) {
		for _, path := range []string{"a.csv", "a.yaml"} {
			pins, err := readPins(path, []byte(content), "")
			for _, pin := range pins {
				if err == nil && target.CheckID(pin.ID) != nil {
					t.Errorf("%s gives the id %q", path, pin.ID)
				}
			}
		}
	})
}
