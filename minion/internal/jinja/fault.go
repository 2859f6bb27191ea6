package jinja

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/nikolalohinski/gonja/v2/config"
	"github.com/nikolalohinski/gonja/v2/tokens"
)

// A fault is what is wrong with a template. Its line is 0 if it is of the whole.
type fault struct {
	line int
	text string
}

func (f *fault) Error() string {
	if f.line == 0 {
		return fmt.Sprintf("%.500s", f.text)
	}
	return fmt.Sprintf("line %d: %.500s", f.line, f.text)
}

// gonja gives its faults only as text, in which each level of the template has wrapped the next.
const (
	parsingPlace   = ` \(Line: (\d+) Col: \d+, near "(?s:(.*))"\)$`
	renderingPlace = `at line (\d+): `
	wrapping       = `^(?:[Uu]nable to (?:execute|evaluate|parse|render).*?: |\w+ControlStructure\(.*?\): ` +
		`|filtered_expression\(.*?\): |call\(.*?\): |invalid call to filter '\(.*?': )+`
	filterMark  = `filtered_expression\(([^()]*)\)`
	missingName = `[Uu]nable to evaluate (?:name "([^"]+)"|([^ ]+): (?:attribute|item) .* not found)`
)

func faultOfParsing(text string, settings *config.Config, err error) *fault {
	for stream := tokens.LexAll(text, settings); !stream.EOF(); stream.Next() {
		if token := stream.Current(); token.Type == tokens.Error { // gonja's own fault has no line for this.
			lexed := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
			line := 1 + strings.Count(lexed[:min(token.Pos, len(lexed))], "\n")
			return &fault{line, token.Val + "; put text that only looks like Jinja between {% raw %} and {% endraw %}"}
		}
	}
	f := &fault{text: cmp.Or(errors.Unwrap(err), err).Error()} // The wrapper repeats the whole template.
	if place := regexp.MustCompile(parsingPlace).FindStringSubmatch(f.text); place != nil {
		f.line, _ = strconv.Atoi(place[1]) // It is digits.
		f.line = min(f.line, 1+strings.Count(strings.TrimSuffix(text, "\n"), "\n"))
		f.text = strings.TrimSuffix(f.text, place[0])
		if strings.Contains(place[2], `\`) {
			f.text += `; write \\ for a backslash`
		}
		if place[2] != "" {
			f.text += fmt.Sprintf(" (near %.40q)", place[2])
		}
	}
	f.text = regexp.MustCompile(wrapping).ReplaceAllString(f.text, "")
	return f
}

func faultOfRendering(err error) *fault {
	f := &fault{text: err.Error()}
	if places := regexp.MustCompile(renderingPlace).FindAllStringSubmatchIndex(f.text, -1); places != nil {
		innermost := places[len(places)-1]
		f.line, _ = strconv.Atoi(f.text[innermost[2]:innermost[3]]) // It is digits.
		f.text = f.text[innermost[1]:]
	}
	whole := f.text
	for inserted := regexp.MustCompile(filterMark); inserted.MatchString(f.text); {
		f.text = inserted.ReplaceAllString(f.text, "$1")
	}
	if name := regexp.MustCompile(missingName).FindStringSubmatch(f.text); name != nil {
		f.text = name[1] + name[2] + " is not defined; define it, or give it a default"
		if strings.HasPrefix(name[2], "secrets") {
			f.text = name[2] + " is not defined; name that secret under stored_secrets"
		}
		return f
	}
	f.text = regexp.MustCompile(wrapping).ReplaceAllString(whole, "")
	return f
}

func faultOfPanic(cause any) *fault {
	if f, isFault := cause.(*fault); isFault {
		return f
	}
	return &fault{text: fmt.Sprintf("it cannot be rendered: %v; check its slices and its filters' arguments", cause)}
}
