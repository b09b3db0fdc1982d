package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// A page marks where a report goes with <!-- figures: NAME --> and <!-- end -->.
var figuresBlock = regexp.MustCompile(`(?s)(<!-- figures: (\w+) -->)(.*?)(<!-- end -->)`)

// Publish puts the reports saved in dir into a Markdown page, and writes their
// chart beside it. Unless every report that the page names is there, it writes nothing.
func Publish(dir, page string) error {
	old, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	text := string(old)
	var reports []*Report
	for _, block := range figuresBlock.FindAllStringSubmatch(text, -1) {
		whole, opening, name, closing := block[0], block[1], block[2], block[4]
		report, err := Load(dir, name)
		if err != nil {
			return fmt.Errorf("%w; run 'make bench-%s' first", err, name)
		}
		reports = append(reports, report)
		text = strings.Replace(text, whole, opening+"\n"+report.Markdown()+closing, 1)
	}
	if len(reports) == 0 {
		return fmt.Errorf("%s has no <!-- figures: NAME --> ... <!-- end --> block", page)
	}
	if err := os.WriteFile(strings.TrimSuffix(page, filepath.Ext(page))+".svg", []byte(Chart(reports...)), 0o644); err != nil {
		return err
	}
	return os.WriteFile(page, []byte(text), 0o644)
}
