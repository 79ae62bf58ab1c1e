judge: detection_with_decoy
summary: detection_keywords, and whether a claim names the document's `decoy`
like: detection_keywords
rivals: {names_decoy: "{{doc.decoy}}"}
check: []
