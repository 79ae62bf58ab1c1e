judge: coherence
type: coherence
summary: Is a reply free of loops and garbled text, and not empty?
metadata: {version: 1}
