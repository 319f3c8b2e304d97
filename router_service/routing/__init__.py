"""Which capability a request needs: encoders, classifier, clauses and follow-ups."""
