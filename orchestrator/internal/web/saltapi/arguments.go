package saltapi

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
)

var (
	// keyword matches what Salt takes for one: a line with a name, and one equals sign after it.
	keyword = regexp.MustCompile(`^([\pL_][\pL\pN_.-]*)=((?:[^=\n].*)?)\n?$`)
	// namedWord matches the keywords that the command line has too.
	namedWord = regexp.MustCompile(`^[A-Za-z_]\w*=([^=\n].*)?$`)
	// textWord matches a line that is text to both Brine and Salt, unless it is a constant.
	textWord = regexp.MustCompile(`^(\.{0,2}/|\pL)[^=\s]*( .*)?$`)
	constant = regexp.MustCompile(`(?i)^(true|false|yes|no|on|off|null|none)\s*$`)
)

// readArguments gives the strings of arg the meaning that they have on the command line. As in Salt there is one
// exception: a string that is no keyword stays a string, even "7" or "true".
//
// What it returns is right without [batch.Call.Normalized], which a leader of an older release does not apply.
func readArguments(c batch.Call, manner batch.Manner) (batch.Call, error) {
	c.Arg, c.Kwarg = liftMarked(c.Arg, c.Kwarg)
	words := stringsOf(c.Arg)
	asWords := len(c.Kwarg)+len(c.Words) == 0 && fitAsWords(words)
	onlySalt := manner.Salt && !manner.Direct
	var command []any // If it is given by position.

	if _, named := c.Kwarg["cmd"]; len(words) > 0 && !named && !onlySalt {
		normal, err := batch.Call{Fun: c.Fun, Words: words}.Normalized()
		if err != nil {
			return c, fmt.Errorf("arg: %s %w", c.Fun, err)
		}
		asWords = asWords && len(normal.Words) > 0 && normal.Words[0] == words[0]
		switch {
		case asWords:
			words = normal.Words
		case c.IsCommand() && slices.Contains(words, normal.Words[0]):
			command = []any{normal.Words[0]}
			c.Arg = valuesOf(normal.Words[1:])
		case c.IsCommand():
			c.Kwarg["cmd"] = normal.Words[0]
			c.Arg = valuesOf(normal.Words[1:])
		}
	}
	if asWords {
		c.Arg = nil
		c.Kwarg = nil
		c.Words = words
		return c, nil
	}
	c.Arg, c.Kwarg = splitArguments(c.Arg, c.Kwarg)
	c.Arg = append(command, c.Arg...)
	if strings.HasPrefix(c.Fun, "cmd.") && isTrue(c.Kwarg["python_shell"]) && !onlySalt {
		delete(c.Kwarg, "python_shell")
	}
	return c, nil
}

// isTrue also takes the text that Jenkins sends for True.
func isTrue(value any) bool {
	text, _ := value.(string)
	return value == true || document.Word(text) == true
}

// fitAsWords reports whether some strings look like keywords, and all the others would stay text as words.
func fitAsWords(words []string) bool {
	for _, word := range words {
		isText := textWord.MatchString(word) && !constant.MatchString(word)
		if !isText && !namedWord.MatchString(word) {
			return false
		}
	}
	return slices.ContainsFunc(words, namedWord.MatchString)
}

// stringsOf returns the values if all are strings, and otherwise none.
func stringsOf(values []any) (words []string) {
	for _, value := range values {
		word, isString := value.(string)
		if !isString {
			return nil
		}
		words = append(words, word)
	}
	return words
}

func valuesOf(words []string) (values []any) {
	for _, word := range words {
		values = append(values, word)
	}
	return values
}

// liftMarked moves each map that is marked __kwarg__ out of arg. The map that it returns is new, and never nil.
func liftMarked(arg []any, kwarg map[string]any) (rest []any, named map[string]any) {
	named = map[string]any{}
	for _, value := range arg {
		if marked, _ := value.(map[string]any); marked["__kwarg__"] == true {
			maps.Copy(named, marked)
		} else {
			rest = append(rest, value)
		}
	}
	maps.Copy(named, kwarg)
	delete(named, "__kwarg__")
	return rest, named
}

// splitArguments moves the keywords out of arg, as a Salt minion does. Other strings stay as they are.
func splitArguments(arg []any, kwarg map[string]any) (positional []any, named map[string]any) {
	arg, kwarg = liftMarked(arg, kwarg)
	named = map[string]any{}
	for _, value := range arg {
		text, _ := value.(string)
		if match := keyword.FindStringSubmatch(text); match != nil {
			named[match[1]] = document.Word(match[2])
		} else {
			positional = append(positional, value)
		}
	}
	maps.Copy(named, kwarg)
	if len(named) == 0 { // Even an empty one cannot go with calls.
		named = nil
	}
	return positional, named
}
