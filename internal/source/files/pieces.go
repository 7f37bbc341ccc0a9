package files

import (
	"bytes"
	"io"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"
)

// pieceBytes is how much of a list is parsed at once. The YAML library builds a whole document
// before it returns any of it, in some twenty times the memory of its text.
const pieceBytes = 1 << 20

// pieces is a file's text, in which each long list has become several documents with a share of its items.
// They are still one stream, so that an alias finds an anchor in an earlier one.
type pieces struct {
	parts []io.Reader
	// origins has the first line of each part, and lines counts those of all parts.
	origins []origin
	lines   int
	midLine bool
}

type origin struct{ inPieces, inFile int }

func cutLists(text []byte, size int) *pieces {
	p := &pieces{}
	done, line := 0, 1
	for start, end := 0, 0; start < len(text); start = end {
		end = start + documentLength(text[start:])
		if end-start <= size {
			continue
		}
		document := text[start:end]
		items := blockList(document)
		if len(items.starts) == 0 {
			items = jsonList(document)
		}
		// What is around the items is repeated in each piece, so it must be the smaller part.
		if len(items.starts) > 0 && items.starts[0]+len(document)-items.end <= size {
			line = p.addList(document, items, p.add(text[done:start], line), size)
			done = end
		}
	}
	p.add(text[done:], line)
	return p
}

func (p *pieces) reader() io.Reader { return io.MultiReader(p.parts...) }

// documentLength needs no parser, since YAML allows three dashes at the start of a line for nothing else.
func documentLength(text []byte) (length int) {
	for line := range bytes.Lines(text) {
		if length > 0 && startsWithWord(line, "---") {
			break
		}
		length += len(line)
	}
	return length
}

// addList returns the line of the file after the document.
func (p *pieces) addList(document []byte, items list, firstLine, size int) int {
	head, tail := document[:items.starts[0]], document[items.end:]
	line, tailLine := firstLine+countLines(head), firstLine+countLines(document[:items.end])
	from := items.starts[0]
	for _, to := range append(items.starts[1:], items.end) {
		if to-from < size && to < items.end {
			continue
		}
		if from > items.starts[0] {
			p.endLine()
			p.add([]byte("---\n"), line)
		}
		p.add(head, firstLine)
		line = p.add(document[from:to], line)
		if len(tail) > 0 {
			p.endLine()
			p.add(tail, tailLine)
		}
		from = to
	}
	return tailLine + countLines(tail)
}

// add appends text that starts at a line of the file, and returns the line at which it ends.
func (p *pieces) add(text []byte, line int) int {
	count := countLines(text)
	p.parts, p.origins = append(p.parts, bytes.NewReader(text)), append(p.origins, origin{p.lines + 1, line})
	p.lines, p.midLine = p.lines+count, !bytes.HasSuffix(text, []byte("\n"))
	return line + count
}

// endLine adds no empty line, which could become part of a value.
func (p *pieces) endLine() {
	if p.midLine {
		p.parts = append(p.parts, strings.NewReader("\n"))
		p.lines, p.midLine = p.lines+1, false
	}
}

func countLines(text []byte) int { return bytes.Count(text, []byte("\n")) }

var lineInMessage = regexp.MustCompile(`\bline \d+`)

// restoreLines turns the lines of the pieces into those of the file.
func (p *pieces) restoreLines(file *File) {
	for _, objects := range [][]Object{file.Objects, file.Manifests} {
		for i := range objects {
			objects[i].Line = p.lineInFile(objects[i].Line)
		}
	}
	for i := range file.Problems {
		problem := &file.Problems[i]
		problem.Line = p.lineInFile(problem.Line)
		problem.Message = lineInMessage.ReplaceAllStringFunc(problem.Message, func(match string) string {
			line, _ := strconv.Atoi(match[len("line "):])
			return "line " + strconv.Itoa(p.lineInFile(line))
		})
	}
	file.Problems = slices.Compact(file.Problems) // A fault around the items is found in each piece.
}

func (p *pieces) lineInFile(line int) int {
	after := sort.Search(len(p.origins), func(i int) bool { return p.origins[i].inPieces > line })
	if after == 0 {
		return line
	}
	return line - p.origins[after-1].inPieces + p.origins[after-1].inFile
}
