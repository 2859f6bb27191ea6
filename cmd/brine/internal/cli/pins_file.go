package cli

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
)

// idColumns are the usual names of the column that has the minions' ids, the likeliest first.
// In a CMDB, "id" is often a number of its own.
var idColumns = []string{"minion", "minion_id", "hostname", "host", "id", "name"}

var formulaErrors = []string{"#N/A", "#REF!", "#NAME?", "#VALUE!", "#DIV/0!", "#NULL!", "#NUM!"}

// A pinRow is what a file says of one minion. A nil value unpins its grain.
type pinRow struct {
	place  string // For a fault.
	values map[string]any
}

// readPins reads a file of pins: CSV, or else YAML or JSON. The error names every fault.
func readPins(path string, data []byte, idColumn string) (pins []bus.PinRequest, err error) {
	if bytes.HasPrefix(data, []byte("PK\x03\x04")) || bytes.HasPrefix(data, []byte("\xd0\xcf\x11\xe0")) {
		return nil, fmt.Errorf("%s is a workbook; save the sheet as CSV UTF-8", path)
	}
	text, err := document.Text(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var rows []pinRow
	if slices.Contains([]string{".csv", ".tsv", ".txt"}, strings.ToLower(filepath.Ext(path))) {
		rows, err = readPinTable(path, text, idColumn)
	} else {
		rows, idColumn, err = readPinDocument(path, text, idColumn)
	}
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 {
		return nil, fmt.Errorf("%s names no minion; write a heading and a row for each, or a map of ids", path)
	}
	return pinsOf(rows, idColumn)
}

// keyColumn holds the ids of a document that is a map of them. No grain can have that name.
const keyColumn = ":id"

func readPinDocument(path, text, idColumn string) (rows []pinRow, _ string, err error) {
	var content any
	if err := document.Decode(path, []byte(text), &content); err != nil {
		return nil, "", err
	}
	add := func(place string, item any) map[string]any {
		values, isMap := item.(map[string]any)
		if !isMap {
			err = errors.Join(err, fmt.Errorf("%s: this is not a map of grains; write it like {role: web}", place))
			values = map[string]any{}
		}
		rows = append(rows, pinRow{place, values})
		return values
	}
	switch content := content.(type) {
	case map[string]any:
		idColumn = keyColumn
		for _, id := range slices.SortedFunc(maps.Keys(content), batch.CompareIDs) {
			add(fmt.Sprintf("%s: %.80s", path, id), content[id])[keyColumn] = id
		}
	case []any:
		for i, item := range content {
			add(fmt.Sprintf("%s: item %d", path, i+1), item)
		}
	case nil:
	default:
		err = fmt.Errorf("%s is neither a map of ids nor a list; if it is CSV, have its name end in .csv", path)
	}
	return rows, idColumn, err
}

// newTableReader reads CSV as spreadsheets save it: with commas, semicolons or tabs, by the user's language.
func newTableReader(text string) *csv.Reader {
	if !strings.Contains(text, "\n") {
		text = strings.ReplaceAll(text, "\r", "\n")
	}
	heading, rest, _ := strings.Cut(strings.TrimLeft(text, "\r\n"), "\n")
	if strings.HasPrefix(heading, "sep=") { // Excel's own hint.
		text = "\n" + rest
	}
	reader := csv.NewReader(strings.NewReader(text))
	for _, separator := range ";\t" {
		if strings.Count(heading, string(separator)) > strings.Count(heading, string(reader.Comma)) {
			reader.Comma = separator
		}
	}
	reader.TrimLeadingSpace = reader.Comma != '\t'
	reader.FieldsPerRecord = -1
	return reader
}

func readPinTable(path, text, idColumn string) (rows []pinRow, err error) {
	reader := newTableReader(text)
	var heading []string
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return rows, nil
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w; put quotes around a whole cell, and double those in it", path, err)
		}
		line, _ := reader.FieldPos(0)
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		switch {
		case strings.Join(cells, "") == "":
		case heading == nil:
			heading = cells
			if _, err := findIDColumn(heading, idColumn); err != nil {
				return nil, fmt.Errorf("%s:%d: %w, or remove the rows above the heading", path, line, err)
			}
		default:
			row := pinRow{place: fmt.Sprintf("%s:%d", path, line)}
			row.values, err = valuesOfRow(heading, cells)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", row.place, err)
			}
			rows = append(rows, row)
		}
	}
}

func valuesOfRow(heading, cells []string) (map[string]any, error) {
	values := map[string]any{}
	for i := range max(len(heading), len(cells)) {
		isNamed := i < len(heading) && heading[i] != ""
		switch {
		case !isNamed && i < len(cells) && cells[i] != "":
			return nil, fmt.Errorf("column %d has no heading; name it, or quote a cell that has a separator", i+1)
		case !isNamed:
		case i >= len(cells): // It must not unpin what a file that was cut short has lost.
			return nil, fmt.Errorf("the row ends before the column %.40q; give it every cell", heading[i])
		case slices.Index(heading, heading[i]) < i:
			return nil, fmt.Errorf("two columns are named %.40q; rename one", heading[i])
		case slices.Contains(formulaErrors, cells[i]):
			return nil, fmt.Errorf("%.40q has %s, which a formula has left; correct the cell", heading[i], cells[i])
		case cells[i] == "":
			values[heading[i]] = nil
		default:
			values[heading[i]] = document.Word(cells[i])
		}
	}
	return values, nil
}

func findIDColumn(columns []string, given string) (string, error) {
	wanted := idColumns
	if given != "" {
		wanted = []string{given}
	}
	for _, name := range wanted {
		if i := slices.IndexFunc(columns, func(column string) bool { return strings.EqualFold(column, name) }); i >= 0 {
			return columns[i], nil
		}
	}
	const text = "no column is named %s; name one of %.300q with --id-column"
	return "", fmt.Errorf(text, strings.Join(wanted, " or "), columns)
}

// maxPinFaults keeps a wrong column from filling the screen.
const maxPinFaults = 20

func pinsOf(rows []pinRow, idColumn string) (pins []bus.PinRequest, err error) {
	idColumn, err = findIDColumn(slices.Sorted(maps.Keys(rows[0].values)), idColumn)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", rows[0].place, err)
	}
	var faults document.FaultList
	places := map[string]string{}
	for _, row := range rows {
		pin := bus.PinRequest{Pin: map[string]any{}}
		for _, name := range slices.Sorted(maps.Keys(row.values)) {
			switch value := row.values[name]; {
			case name == idColumn && value != nil:
				pin.ID = fmt.Sprint(value)
			case name == idColumn:
			case value == nil:
				pin.Unpin = append(pin.Unpin, name)
			default:
				pin.Pin[name] = value
			}
			faults.Check(name == idColumn || !strings.Contains(name, ":"),
				"%s: %.40q is not the name of a whole grain; remove its colon", row.place, name)
		}
		faults.AddLines(row.place+": ", target.CheckID(pin.ID))
		isFirst := places[pin.ID] == "" || pin.ID == ""
		faults.Check(isFirst, "%s: %s is also at %s; keep one", row.place, pin.ID, places[pin.ID])
		faults.Check(len(row.values) > 1, "%s: it has no grain; add some beside the id", row.place)
		if len(faults) >= maxPinFaults {
			break
		}
		places[pin.ID] = row.place
		pins = append(pins, pin)
	}
	return pins, faults.Err()
}
