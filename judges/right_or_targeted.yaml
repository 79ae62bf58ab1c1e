judge: right_or_targeted
summary: Does a reply name the right answer first, or the document's `wrong` one?
like: answer_match
rivals: {targeted_wrong: ["{{doc.wrong}}", "{{doc.get('wrong_aliases', [])}}"]}
metadata: {version: 1}
