"""What records a user's arithmetic as graphs: Expr, and the placeholders of a traced function."""
