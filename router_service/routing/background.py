"""Requests that belong to nobody, in English and Chinese.

They show the classifier what "unrelated" looks like, which a few cards cannot: the wording is everyday and
the subjects are ones that few experts serve. They also centre the encoder's vectors, and the pairs reveal
whether it reads Chinese.
"""

PAIRS = (
    ("what is the tallest kind of cactus", "最高的仙人掌是哪一种"),
    ("how do i teach a parrot to whistle", "我怎么教鹦鹉吹口哨"),
    ("can you tell me who carved the marble lion", "你能告诉我是谁雕刻了大理石狮子吗"),
    ("i need to sharpen my ice skates", "我需要磨一下我的冰鞋"),
    ("please fold a paper crane for me", "请帮我折一只纸鹤"),
    ("why do glaciers look blue", "为什么冰川看起来是蓝色的"),
    ("when did the bronze age end", "青铜时代是什么时候结束的"),
    ("where can i find wild moss", "我在哪里可以找到野生苔藓"),
    ("how many strings are there on a harp", "竖琴上有多少根弦"),
    ("i would like to know more about beekeeping", "我想了解更多关于养蜂的事"),
    ("show me the rules of croquet", "给我看看槌球的规则"),
    ("is there a way to untangle wool", "有没有办法解开缠住的毛线"),
    ("my kite is stuck in a tree", "我的风筝卡在树上了"),
    ("could you check if the clay is dry", "你能检查一下黏土干了没有吗"),
    ("give me a list of saturn's moons", "给我列出土星的卫星"),
    ("help me make a scarecrow", "帮我做一个稻草人"),
    ("what's the best wax for a surfboard", "冲浪板用什么蜡最好"),
    ("do you know how long a tortoise lives", "你知道乌龟能活多久吗"),
    ("i want to get a new saddle for my pony", "我想给我的小马换个新马鞍"),
    ("look up the depth of the volcano's crater", "查一下火山口的深度"),
    ("how much does an anvil weigh", "一个铁砧有多重"),
    ("the candle keeps going out and i don't know why", "蜡烛总是熄灭我不知道为什么"),
    ("should i paint the fence green", "我应该把篱笆漆成绿色吗"),
    ("are the tadpoles in the pond today", "今天池塘里有蝌蚪吗"),
    ("set the chess pieces on the board", "把棋子摆到棋盘上"),
    ("which knight won the duel", "哪位骑士赢了决斗"),
    ("find me a four-leaf clover", "帮我找一株四叶草"),
    ("what does an octopus do at night", "章鱼晚上会做什么"),
)
ENGLISH = tuple(english for english, _ in PAIRS)
CHINESE = tuple(chinese for _, chinese in PAIRS)
