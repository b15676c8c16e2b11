"""What every command works with: settings, the store and the models, and fitting and saving a method."""
