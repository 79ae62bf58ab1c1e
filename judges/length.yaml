judge: length
type: length
summary: How many words and characters does a reply have?
metadata: {version: 1}
