# Model-written concepts. Each should hold for most texts of its class and for few of any other.
agnews:
  World: ["Governments, diplomacy, elections or armed conflict between countries.", "Political leaders and officials respond to events abroad."]
  Sports: ["Athletes or teams compete in a match, race or tournament.", "Results, scores and standings of a sporting season."]
  Business: ["Companies, markets, earnings and the economy.", "Prices, profits or shares rise or fall."]
  Sci/Tech: ["Computers, software, the internet or scientific research.", "A new technology or discovery is presented."]
