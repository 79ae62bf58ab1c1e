judge: decoy_match
summary: Does a reply name the document's `decoy` before the target?
like: answer_match
rivals: {names_decoy: "{{doc.decoy}}"}
