package batch

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/brine/brine/batch/compat"
	"github.com/brine/brine/batch/document"
)

var commandFunctions = []string{"cmd.run", "cmd.run_all", "cmd.retcode"}

// spacedKeyword matches the start of a keyword whose value may have spaces: Salt's own, and the usual slips for cmd.
// A shell would take one for a variable, and run the rest of its value.
var spacedKeyword = regexp.MustCompile(
	`^((cmd|command|name|cwd|password|prepend_path|shell|stdin|success_stderr|success_stdout)=` +
		`|(env|success_retcodes)=[\[{])`)

// assignment matches a word that starts with name=, which is either a keyword or a shell's assignment.
var assignment = regexp.MustCompile(`(?s)^([A-Za-z_]\w*)=(.*)$`)

// IsCommand reports whether the call's first argument is a shell command.
func (c Call) IsCommand() bool { return slices.Contains(commandFunctions, c.Fun) }

// Normalized returns the call as a minion of any release reads it rightly. Only those of cmd.* change.
//
// A minion takes the first word for the command, whatever that looks like. So the command moves to the front, and
// loses its cmd=. The keyword python_shell=true is dropped, since it is the default and older minions refuse it.
// The result is for a minion only: normalizing it again could mistake the command for a keyword.
// With an error, the call is returned as it was.
func (c Call) Normalized() (Call, error) {
	var err error
	switch {
	case c.IsCommand():
		c, err = c.withCommandFirst()
	case c.Fun == "cmd.script":
		c.Words = withoutPythonShell(c.Words)
	default:
		return c, nil
	}
	if err == nil && c.Kwarg["python_shell"] == true {
		c.Kwarg = maps.Clone(c.Kwarg)
		delete(c.Kwarg, "python_shell")
	}
	return c, err
}

func withoutPythonShell(words []string) []string {
	return slices.DeleteFunc(slices.Clone(words), func(word string) bool {
		value, named := strings.CutPrefix(word, "python_shell=")
		return named && document.Word(value) == true
	})
}

// textKeywords are those of a script's newer keywords that take a word exactly as it was typed.
var textKeywords = []string{"group", "output_loglevel", "prepend_path", "umask"}

// withScriptKeywordsNamed moves the newer keywords of cmd.script from Words to Kwarg, where an older minion refuses
// them. Left as a word, such a keyword would pass for the script's arguments. Other functions have no place for one.
func (c Call) withScriptKeywordsNamed() Call {
	if c.Fun != "cmd.script" {
		return c
	}
	var words []string
	kwarg := maps.Collect(maps.All(c.Kwarg))
	for _, word := range c.Words {
		name, value, named := strings.Cut(word, "=")
		_, repeated := kwarg[name]
		switch {
		case !named || repeated || !compat.IsNewKeyword(c.Fun, name):
			words = append(words, word)
		case slices.Contains(textKeywords, name):
			kwarg[name] = value
		default:
			kwarg[name] = document.Word(value)
		}
	}
	if len(words) < len(c.Words) {
		c.Words = words
		c.Kwarg = kwarg
	}
	return c
}

func (c Call) withCommandFirst() (Call, error) {
	words := slices.Clone(c.Words)
	for _, arg := range c.Arg {
		word, isText := arg.(string)
		if !isText {
			return c, nil
		}
		words = append(words, word)
	}
	if _, named := c.Kwarg["cmd"]; named || len(words)+len(c.Kwarg) == 0 {
		return c, nil // Any fault is the minion's to name.
	}
	i, command, err := findCommand(words, len(c.Arg) > 0)
	if err != nil || len(words) == 1 && command == words[0] {
		return c, err
	}
	c.Arg = nil
	c.Words = append([]string{command}, withoutPythonShell(slices.Delete(words, i, i+1))...)
	return c, nil
}

// findCommand returns the word that gives the command, and the command.
// If the words are positional, the caller has said that the first is no keyword.
func findCommand(words []string, positional bool) (index int, command string, err error) {
	if i := slices.IndexFunc(words, func(word string) bool { return strings.HasPrefix(word, "cmd=") }); i >= 0 {
		command, err = namedCommand(strings.TrimPrefix(words[i], "cmd="))
		return i, command, err
	}
	if i := slices.IndexFunc(words, func(word string) bool { return !assignment.MatchString(word) }); i >= 0 {
		return i, words[i], nil
	}
	for i, word := range words {
		name, rest, _ := strings.Cut(word, "=")
		runsSomething := strings.ContainsAny(rest, " \t\n;&|<>`(")
		keyword := spacedKeyword.MatchString(word) && !usesVariable(rest, name)
		if runsSomething && (!keyword || positional && i == 0) {
			return i, word, nil
		}
	}
	return 0, "", errors.New("has only keywords and no command; " +
		"give one, and write cmd= before one that starts with name=")
}

// namedCommand reads the value of cmd=. Quotes around all of it are dropped, as in Salt.
func namedCommand(value string) (string, error) {
	if unquoted, isText := document.Word(value).(string); isText {
		value = unquoted
	}
	switch {
	case strings.TrimSpace(value) == "":
		return "", errors.New("has nothing after cmd=; put the command there")
	case usesVariable(value, "cmd"):
		return "", fmt.Errorf("has %.60q, which may be a keyword or may set the variable cmd; "+
			"rename the variable", "cmd="+value)
	default:
		return value, nil
	}
}

var variableUse = regexp.MustCompile(`\$\{?(\w+)`)

func usesVariable(text, name string) bool {
	uses := variableUse.FindAllStringSubmatch(text, -1)
	return slices.ContainsFunc(uses, func(use []string) bool { return use[1] == name })
}
