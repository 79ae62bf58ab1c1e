"""The task language: schema, discovery, documents, prompts and conditions."""
