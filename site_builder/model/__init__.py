"""The frozen records that pass from pages to plan, execute, store, analysis and render."""
