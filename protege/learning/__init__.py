"""Learning from staff: the questions that needed a person, and articles proposed from answers."""
