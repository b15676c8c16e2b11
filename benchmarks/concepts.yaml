# Model-written concepts. Each should hold for most texts of its class and for few of any other.
agnews:
  World: ["Governments, diplomacy, elections or armed conflict between countries.", "Political leaders and officials respond to events abroad."]
  Sports: ["Athletes or teams compete in a match, race or tournament.", "Results, scores and standings of a sporting season."]
  Business: ["Companies, markets, earnings and the economy.", "Prices, profits or shares rise or fall."]
  Sci/Tech: ["Computers, software, the internet or scientific research.", "A new technology or discovery is presented."]
sst2:
  negative: ["The reviewer finds the film dull, weak or disappointing.", "Criticism of poor writing, acting or direction."]
  positive: ["The reviewer admires the film and enjoyed it.", "Praise for moving, clever or entertaining film-making."]
movie_genre:
  documentary: ["A factual account of real people and events."]
  comedy: ["Funny mishaps and absurd situations."]
  horror: ["Killers, monsters or supernatural forces terrify their victims."]
  western: ["Cowboys, outlaws and ranchers on the American frontier."]
