"""What people do with a fitted method: predict, explain, intervene."""
