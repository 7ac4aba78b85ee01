"""Results as text, JSON, CSV and HTML. Studies return data, and it is rendered only here."""
