"""Operations, in a folder for each family. Each forward has its gradient right below it."""
