"""Algorithms written as a paper gives them: who sends which chunks to whom. Routes and times are found here."""
