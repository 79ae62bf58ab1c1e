"""What every package uses: errors, schemas, hashes, the cache and progress."""
