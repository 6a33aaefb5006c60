"""The words that synthetic queries and pages are made of."""

# Each field has the five ways in which its queries are refined, and its subjects with their tags.
FIELDS = {
    "recipe, ingredients, baking time, without eggs, storage": {
        "sourdough bread": "starter, fermentation, rye flour",
        "crème brûlée": "custard, caramel, vanilla",
        "pizza dough": "yeast, fermentation, stone oven",
        "carrot cake": "frosting, walnuts, cinnamon",
        "apple pie": "pastry, cinnamon, orchard fruit",
        "cinnamon rolls": "yeast, frosting, brioche",
    },
    "review, price, size guide, waterproof, cleaning": {
        "hiking boots": "trail, leather, ankle support",
        "running shoes": "cushioning, marathon, trail",
        "sleeping bag": "down, camping, insulation",
        "rain jacket": "membrane, hood, insulation",
        "backpacking tent": "camping, poles, ultralight",
        "ski gloves": "leather, winter, liner",
    },
    "pruning, watering, pests, from seed, fertilizer": {
        "tomato plants": "greenhouse, blight, compost",
        "lemon tree": "citrus, container, frost",
        "climbing roses": "trellis, mildew, mulch",
        "lavender hedge": "drainage, pollinators, mulch",
        "chili peppers": "greenhouse, harvest, container",
        "blueberry bush": "acid soil, harvest, netting",
    },
    "setup, troubleshooting, warranty, firmware update, comparison": {
        "wifi router": "mesh, ethernet, bandwidth",
        "laser printer": "toner, duplex, drivers",
        "wireless headphones": "bluetooth, battery, noise cancelling",
        "smart thermostat": "heating, sensors, schedule",
        "mirrorless camera": "lens, autofocus, battery",
        "robot vacuum": "sensors, docking, filters",
    },
    "repair, installation, cost, tools, maintenance": {
        "kitchen faucet": "plumbing, cartridge, leak",
        "garage door": "springs, opener, hinges",
        "water heater": "plumbing, anode, tankless",
        "hardwood floor": "sanding, varnish, oak",
        "ceiling fan": "wiring, blades, dimmer",
        "garden fence": "posts, cedar, varnish",
    },
    "for beginners, lessons, exercises, equipment, common mistakes": {
        "acoustic guitar": "chords, strings, rhythm",
        "watercolor painting": "brushes, pigment, paper",
        "rock climbing": "harness, bouldering, knots",
        "jazz piano": "chords, scales, improvisation",
        "wheel pottery": "clay, glaze, kiln",
        "sea kayaking": "paddle, tides, rescue",
    },
    "training, diet, lifespan, grooming, adoption": {
        "border collie": "herding, agility, puppy",
        "maine coon": "kitten, shedding, litter",
        "golden retriever": "puppy, shedding, leash",
        "dwarf rabbit": "hutch, hay, litter",
        "grey parrot": "cage, perch, feathers",
        "shetland pony": "stable, hay, hooves",
    },
}


def listed(text: str) -> list[str]:
    """Return the items of a comma-separated text."""
    return [item.strip() for item in text.split(",")]


ADJECTIVES = listed("""best, cheap, small, large, classic, modern, professional, simple, popular,
    traditional, premium, local, family, winter, summer, spring, autumn, everyday, custom""")
SITES = listed("""homecraft, dailyhowto, fieldnotes, askaround, weekendguide, thegoodlist, tipjar,
    plainadvice, hobbyhall, reviewdesk, handbookhub, neighborforum""")
TITLES = listed("""{}: a complete guide, What to know about {}, {} explained, Ten tips on {},
    {}: questions and answers, Our notes on {}, {} step by step, A closer look at {}""")
SENTENCES = listed("""Most readers start with {} and go on from there., We spent a month on {}.,
    There is more to {} than it seems., Opinions differ widely on {}., A checklist for {} follows.,
    Ask someone with experience of {} first., Good advice on {} saves time and money.,
    The photographs below show {} in detail., People often write to us about {}.,
    It pays to be patient with {}., This section covers {} from the ground up.""")

FIRST_NAMES = listed("""James, Mary, Robert, Linda, David, Maria, Daniel, Susan, Thomas, Karen,
    Paul, Laura, Mark, Anna, Peter, Sarah, José, Emily, Kevin, Grace""")
LAST_NAMES = listed("""Miller, Garcia, Wilson, Taylor, Nguyen, Clark, Lewis, Walker, Young, Allen,
    Wright, Patel, Baker, Adams, Nelson, Carter, Turner, Parker, Evans, Collins, Chen""")
PERSON_ASPECTS = listed("contact, biography, interview, publications, photos")
TRADES = listed("""Dental Clinic, Law Office, Real Estate, Chamber Orchestra, Physics Laboratory,
    Athletic Club, Animal Hospital, Design Studio, Public Library, Brewing Company""")
LANDMARKS = listed("""Cedar, Maple, Granite, Harbor, Willow, Summit, Prairie, Juniper, Copper,
    Falcon, Heron, Aspen, Meadow, Canyon, Orchard, Beacon""")
LANDFORMS = listed("Ridge, Valley, Creek, Point, Grove, Springs, Hollow, Crossing, Bay, Heights")
# City, state, ZIP code and area code.
PLACES = [
    place.split("/")
    for place in listed("""Denver/CO/80202/303, Austin/TX/78701/512, Portland/OR/97204/503,
    Madison/WI/53703/608, Boston/MA/02108/617, Tucson/AZ/85701/520, Raleigh/NC/27601/919,
    Omaha/NE/68102/402, Seattle/WA/98101/206, Atlanta/GA/30303/404, Boise/ID/83702/208,
    Chicago/IL/60601/312, Tampa/FL/33602/813, Albany/NY/12207/518, Fresno/CA/93721/559,
    Dayton/OH/45402/937, Provo/UT/84601/801, Reno/NV/89501/775, Tulsa/OK/74103/918""")
]
