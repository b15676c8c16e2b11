from results.page.writing import write_all

write_all()
