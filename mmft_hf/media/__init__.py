"""From video files to what the processors take: frame features, subtitles and visual concepts."""
