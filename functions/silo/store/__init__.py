"""The pack and manifest formats, with their one writer and one reader. Knows no network."""
